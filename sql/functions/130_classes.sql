-- The default classes of OpenStreetMap's values, as tags, Geofabrik's extracts and OpenMapTiles spell them.
DELETE FROM hexhaven.classes WHERE study IS NULL;

INSERT INTO hexhaven.classes (role, class, walkable, value)
SELECT 'roads', class, walkable, regexp_split_to_table(names, '\s+') FROM (VALUES
    ('expressway', false, 'expressway motorway motorway_link'),
    ('expressway', true, 'trunk trunk_link'),
    ('main', true, 'main primary primary_link'),
    ('secondary', true, 'secondary secondary_link tertiary tertiary_link'),
    ('branch', true, 'branch minor residential unclassified living_street road'),
    (NULL, true, 'service track track_grade1 track_grade2 track_grade3 track_grade4 track_grade5 footway path
        pedestrian steps cycleway bridleway corridor platform pier elevator'),
    (NULL, false, 'construction proposed planned abandoned disused razed raceway busway bus_guideway escape rail
        transit ferry aerialway')
) AS defaults (class, walkable, names);

-- `shelter` and `assembly_point` have no class: they would hand a model the answer, or count bus shelters.
INSERT INTO hexhaven.classes (role, class, subclass, value)
SELECT 'pois', class, subclass, regexp_split_to_table(names, '\s+') FROM (VALUES
    ('residential', NULL, 'residential apartments dormitory nursing_home social_facility hairdresser beauty laundry
        dry_cleaning massage tailor pharmacy chemist dentist doctors clinic veterinary optician post_office
        public_bath car_repair funeral_directors'),
    ('residential', 'kindergarten', 'kindergarten childcare'),
    ('residential', 'worship', 'worship place_of_worship'),
    ('commerce', NULL, 'commerce shop retail restaurant cafe fast_food food_court pub bar biergarten nightclub ice_cream
        convenience supermarket grocery mall department_store marketplace kiosk general variety_store bakery pastry
        confectionery deli greengrocer butcher seafood beverages alcohol wine tea coffee tobacco clothes boutique
        shoes bag jewelry watches cosmetics books stationery gift toys florist pet sports outdoor second_hand antiques
        electronics computer mobile_phone appliance furniture houseware interior_decoration hardware doityourself
        garden_centre car car_parts motorcycle bicycle photo video music musical_instrument lottery hotel hostel motel
        guest_house cinema theatre'),
    ('industry', NULL, 'industry industrial works factory warehouse quarry wholesale storage_rental wastewater_plant
        water_works'),
    ('government', NULL, 'government public_building courthouse embassy police fire_station prison'),
    ('government', 'community_centre', 'townhall town_hall'),
    ('government', 'library', 'library'),
    ('company', NULL, 'company office commercial bank insurance estate_agent travel_agency telecommunication
        coworking_space money_lender lawyer accountant'),
    ('hazardous', NULL, 'hazardous fuel gas storage_tank gasometer substation power_plant refinery chemical
        pyrotechnics'),
    ('evacuation', NULL, 'evacuation hospital university college stadium'),
    ('evacuation', 'school', 'school'),
    ('evacuation', 'community_centre', 'community_centre'),
    ('evacuation', 'sports_centre', 'sports_centre sports_hall'),
    ('park', 'pitch', 'pitch tennis basketball baseball soccer volleyball running athletics multi'),
    ('park', NULL, 'park garden playground recreation_ground village_green dog_park picnic_site camp_site')
) AS defaults (class, subclass, names);

-- The mapping in force for a study.
CREATE OR REPLACE FUNCTION hexhaven._classes(study text, role text)
RETURNS TABLE (value text, class text, subclass text, walkable boolean)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 300 SET row_security = on
BEGIN ATOMIC
    SELECT DISTINCT ON (lower(c.value)) lower(c.value), c.class, c.subclass, c.walkable FROM hexhaven.classes AS c
    WHERE c.role = _classes.role AND (c.study IS NULL OR c.study = _classes.study)
    ORDER BY lower(c.value), c.study NULLS LAST, c.value;
END;
